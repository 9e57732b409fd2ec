# Model-written sample text. The views in it are nobody's, and its claims are not checked.
pages:
  - title: "What changed when we brought in the blazer"
    paragraphs:
      - >-
        I have taught geography in the same building for fourteen years.
        School uniforms reduce bullying because nobody can be mocked for wearing the wrong brand of jeans.
        A great deal of bullying starts with a remark about clothes, and uniforms take that opening away.
        Children in the same uniform see one another as teammates, which leaves less room for bullying.
        For a shy newcomer, a uniform is welcome camouflage against bullying during those first anxious weeks.
      - >-
        Putting on a uniform each morning builds habits of discipline that serve young people throughout their working lives.
        Classroom discipline improves with uniforms, since pupils who are dressed for work tend to behave accordingly.
        One clear uniform rule supports discipline far better than endless quarrels over which slogans and hemlines are acceptable.
        Uniforms strengthen discipline beyond the gates, because students know their conduct reflects on a recognisable school.
      - >-
        Uniforms keep attention on learning instead of on who is wearing what at the next desk.
        Changing into a uniform tells a child's mind that play has ended and learning has begun.
        When uniforms put a stop to the daily fashion parade, teachers win back precious time for learning.
        The calm, purposeful atmosphere that uniforms create makes learning easier for children who are quickly distracted.
  - title: "Letter: the list from the outfitter"
    paragraphs:
      - >-
        The clothing list for the autumn term arrived on Saturday.
        The cost of a compulsory uniform lands hardest on households that are already struggling to pay the rent.
        Schools that appoint a single uniform supplier create a monopoly and drive the cost far above ordinary clothing.
        Children still need clothes for evenings and weekends, so a uniform is simply an extra cost.
        Every growth spurt means meeting the full cost of another uniform that is useless anywhere outside school.
      - >-
        Parents know their own children best and should not have a uniform committee dictating how to dress them.
        Uniform rules leave exhausted parents washing and ironing at midnight so that the one approved shirt is ready.
        Petty letters about uniform sour the relationship between teachers and the parents whose support they need.
        Working parents lose paid hours when they are summoned to school over a trivial uniform mistake.
      - >-
        Uniforms offer only a costume of equality, since phones, shoes and holidays still reveal who has money.
        There is no equality in a uniform that one child buys new and another inherits faded and frayed.
        Uniform codes that put girls in skirts and boys in trousers are an insult to equality.
        Expensive uniforms undermine equality by quietly warning poorer applicants away from the most desirable schools.
        I will be at the governors' meeting on the ninth.
  - title: "Quiet mornings at last"
    paragraphs:
      - >-
        We moved house in the summer, and the twins changed schools.
        Uniforms spare parents the exhausting breakfast argument about what is suitable to wear to class.
        With a uniform in place, parents no longer face constant pressure to buy whatever label is fashionable this month.
        Busy parents benefit from uniforms because even a small child can get dressed correctly without any help.
        On crowded outings, a bright uniform reassures parents that their child will be easy for staff to spot.
      - >-
        A few sturdy uniform pieces cost much less than a whole wardrobe of fashionable outfits for the year.
        Because uniforms never go out of style, handing them down keeps the cost of raising several children low.
        Second-hand uniform sales let a household dress a pupil smartly for the cost of a takeaway meal.
        Uniforms make the cost of school clothing predictable, which is a blessing for anyone on a tight budget.
      - >-
        Uniforms promote equality by letting the cleaner's daughter and the surgeon's son walk in looking just the same.
        A shared uniform is a daily lesson in equality, showing that every pupil has the same right to be there.
        Teachers treat children with greater equality when uniforms hide the clues about what each household earns.
        In a town divided by wealth, the school uniform creates one valuable place where equality is visible.
  - title: "Eight hundred grey jumpers"
    paragraphs:
      - >-
        This column first appeared in the spring issue of our student paper.
        Uniforms smother individuality at exactly the age when young people are trying to discover who they are.
        A school cannot honestly claim to prize individuality while forcing every student into an identical uniform.
        Clothing is a harmless outlet for individuality, and uniform rules take it away for no good reason.
        By treating individuality as an offence, uniforms teach children that fitting in matters more than thinking for themselves.
      - >-
        Uniforms do not stop bullying, because cruel children simply switch to mocking hair, weight or accent.
        An unflattering uniform invites bullying of any student whose body does not suit the standard cut.
        Schools hide behind uniforms as a cheap answer to bullying and neglect the counselling that might really help.
        On the bus home, a distinctive uniform marks children out for bullying by pupils from rival schools.
      - >-
        Sending a child home for a uniform violation sacrifices a whole day of learning to a pair of socks.
        Stiff collars and scratchy uniform trousers make learning harder for pupils who are sensitive to touch.
        Good teaching is what improves learning, and uniforms are an expensive distraction from providing it.
        Nobody can concentrate on learning while sweltering in a compulsory uniform blazer during a June heatwave.
  - title: "Op-ed: character does not come from a shop"
    paragraphs:
      - >-
        Does a dress code really make children all alike?
        Uniforms encourage students to show their individuality through ideas, humour and talent instead of through purchases.
        Real individuality flourishes under a uniform, because nobody feels obliged to copy the most popular child's outfit.
        A uniform protects individuality by keeping pupils from being sorted into fashion tribes before they have spoken.
        Evenings and weekends leave ample room for individuality, so uniforms bring their benefits without taking anything important away.
      - >-
        Uniforms make intruders easy to notice, which protects pupils from bullying by outsiders who slip onto the grounds.
        Online bullying loses a favourite subject when uniforms leave no embarrassing outfits to photograph and pass around.
        The bullying that flares up on casual dress days shows how much protection a uniform normally provides.
        By keeping gang colours out of the corridors, uniforms remove a common trigger for intimidation and bullying.
      - >-
        Schools that uphold a simple uniform find that discipline on bigger matters follows much more easily.
        Uniforms foster a sense of belonging, and children who feel they belong put more effort into learning.
        Buying uniforms in bulk allows a school to bring the cost down for every household it serves.
        Matching uniforms advance equality by ensuring that no child is visibly the poorest in the class photograph.
  - title: "I became a teacher, not a sock inspector"
    paragraphs:
      - >-
        My gate duty begins at ten past eight.
        Uniform rules manufacture discipline problems by turning well-behaved children into offenders over an untucked shirt.
        True discipline grows from making choices, and a compulsory uniform gives students no practice at making them.
        Constant nagging about uniforms wears away the mutual respect on which good discipline actually depends.
        A uniform merely gives the appearance of discipline while the causes of bad behaviour go untreated.
      - >-
        Every minute spent checking uniforms at the classroom door is a minute stolen from learning.
        Young children do their best learning through messy play, which formal uniforms actively discourage.
        Plenty of countries achieve excellent learning without uniforms, so imposing them on our children is plainly unnecessary.
        Pupils who have no clean uniform often stay at home in shame, and their learning suffers for it.
      - >-
        Stitching a crest onto a uniform jumper doubles its cost without making it any warmer or stronger.
        Rigid uniform policies erase the cultural individuality of pupils whose traditions include particular ways of dressing.
        When teachers publicly shame children over uniform, they model the very bullying they claim to oppose.
        Some parents go into debt every August just to satisfy a uniform list they never agreed to.
  - title: "A head teacher's note on next year's dress code"
    paragraphs:
      - >-
        The consultation forms went home in book bags this week.
        Uniforms let staff maintain discipline fairly, since the same plain standard applies to every child in the building.
        Looking after a uniform teaches the quiet discipline of planning ahead and caring for one's belongings.
        Discipline on school trips is much easier to keep when a uniform makes every member of the group visible.
        A smart uniform gives pupils pride in their school, and pride does more for discipline than detention ever will.
      - >-
        Students who wear uniforms dress quickly and arrive on time, so less learning is lost to lateness.
        Freed by a uniform from worrying about their appearance, anxious teenagers have more energy left for learning.
        Practical uniforms support active learning because every child turns up suitably dressed for the laboratory and the playground.
        Many parents welcome uniforms because they signal an orderly school that takes their children's future seriously.
      - >-
        Uniform swap days bring parents together and build friendships that strengthen the whole school community.
        Hard-wearing uniform fabric survives years of playground abuse, so the cost per day is wonderfully small.
        A uniform with a choice of cuts and colours respects individuality while still uniting the school.
        Far from crushing individuality, uniforms give unusual children the cover they need to be themselves.
        Samples will be on display in the front hall until Friday.
  - title: "Why our family is voting no"
    paragraphs:
      - >-
        Ballots can be returned to the school office or sent by post.
        Education is supposed to be free, yet mandatory uniforms attach an unavoidable cost to attending school.
        Whenever a new head redesigns the uniform, every household bears the cost of replacing perfectly good clothes.
        Grants rarely cover the real cost of a uniform, leaving the poorest to choose between blazers and groceries.
      - >-
        Uniform policies damage equality because girls and minority students are punished under them more often than anyone else.
        Equality means meeting different needs, and a single uniform ignores the needs of disabled children entirely.
        Hiding hardship beneath a uniform lets officials boast about equality while doing nothing to achieve it.
        A uniform modelled on one culture's formal wear betrays equality by treating all the others as improper.
      - >-
        Uniforms force parents to fight their own children every morning on behalf of rules they consider pointless.
        Parents of unusually tall or small children waste whole weekends hunting for an approved uniform that fits.
        Creative students lose confidence when a uniform tells them each day that their individuality is unwelcome.
        Isolation rooms full of uniform offenders make school discipline look arbitrary, and children stop respecting it.
  - title: "I was the scholarship kid"
    paragraphs:
      - >-
        I found my old school tie while clearing out the attic.
        For children from poor homes, a uniform provides a taste of equality that the outside world rarely offers.
        One uniform for boys and girls alike serves equality better than dress codes that mostly police the girls.
        Uniforms help equality take root because friendships form before anyone knows who lives in the big house.
      - >-
        Uniforms shield children who own only two outfits from the bullying that repeated clothes would otherwise attract.
        Nobody ever lost their individuality to a uniform, but many have gained the confidence to speak up in one.
        Advertisers sell conformity and call it individuality, and uniforms give children a healthy break from that pressure.
      - >-
        Wearing a uniform all week saves a child's own clothes from wear, lowering the cost of replacing them.
        Parents who cannot afford designer labels keep their dignity when a uniform makes those labels irrelevant.
        Separated parents find uniforms a real help, since the same simple kit works from either home.
        A uniform marks school as a serious place, and that respect carries over into learning.
  - title: "A counsellor's doubts about dressing alike"
    paragraphs:
      - >-
        The observations below come from several schools and several years.
        When uniforms make everyone look alike, the smallest remaining difference becomes a magnet for bullying.
        Gendered uniforms expose children who do not fit the mould to relentless bullying every single day.
        An outgrown uniform advertises a shortage of money at home and hands bullying an easy target.
      - >-
        Children learn tolerance by seeing individuality around them, and uniforms deprive them of that daily lesson.
        Employers increasingly value individuality, so uniforms prepare students for a working world that is fast disappearing.
        It is demeaning to make near-adults surrender their individuality to a uniform they had no part in choosing.
      - >-
        Harsh uniform enforcement provokes rebellion, leaving discipline worse than it was before the policy arrived.
        Teachers end up applying uniform rules unevenly, and the resulting resentment poisons discipline across the school.
        Imposing a uniform over the objections of parents tells them their judgment counts for nothing.
        Money spent administering uniforms would do far more for learning if it went to the library.
comments:
  - subreddit: Teachers
    body: |-
      I have worked in both kinds of school. Discipline was noticeably better with uniforms, because the day never began with a row about ripped jeans. Our uniform also ended the bullying that used to follow the kids in charity shop coats.
  - subreddit: Teachers
    body: |-
      &gt; It only takes a second to check.

      Policing uniforms buries our discipline system in trivia while serious misconduct waits for attention. Starting a lesson with a uniform reprimand puts a child in no mood for learning.
  - subreddit: Parenting
    body: |-
      Uniforms are a gift to parents who have three kids to get out of the door by seven. Plain supermarket uniforms cost me far less than the clothes my son would otherwise demand. My daughter's individuality has blossomed since a uniform stopped her fretting about what the other girls think.
  - subreddit: Parenting
    body: |-
      The cost of replacing one lost uniform blazer wiped out our food budget for the week. Schools treat parents like cash machines when they take a cut from the official uniform shop. My son's uniform did nothing to stop the bullying, and it gave his tormentors a tie to pull.
  - subreddit: education
    body: |-
      [removed]
  - subreddit: changemyview
    body: |-
      &gt; They turn kids into clones.

      Footballers wear uniforms and still dazzle us with their individuality, and pupils can thrive in just the same way. Uniforms bring a welcome equality to the classroom by taking status symbols off everyone's back.
  - subreddit: changemyview
    body: |-
      I read the whole thread before replying. Uniforms confuse sameness with equality and leave every real disadvantage exactly where it was. Adults would never tolerate a government uniform erasing their individuality, and children should not have to either.
  - subreddit: education
    body: |-
      Our district posted its proposal [here](https://example.org/dress-code). Uniforms protect learning time because students are no longer pulled from class over vague dress code judgments. Giving each pupil a free uniform is one of the simplest things a district can do for equality.
  - subreddit: teenagers
    body: |-
      Our student council votes on this next Tuesday. Wearing the same drab uniform for years drains your individuality until you feel like a number. Shivering in a thin uniform because your own hoodie is banned makes learning just about impossible.
  - subreddit: Parenting
    body: |-
      Someone shared this in our class chat. Uniforms spare parents the exhausting breakfast argument about what is suitable to wear to class. The modest cost of a uniform is repaid many times over in shopping trips you never have to make.
  - subreddit: education
    body: |-
      A student paper put it this way. An unflattering uniform invites bullying of any student whose body does not suit the standard cut. Uniform skirts set back equality by keeping girls off the climbing frame and the football pitch.
  - subreddit: teenagers
    body: |-
      Honestly, I like our uniform because the bullying about my clothes stopped the day it came in. With uniforms, people notice your individuality in what you say, which feels much fairer than being judged on trainers. I get more learning done in uniform because I am not wondering all day whether I look stupid.
  - subreddit: AskUK
    body: |-
      Children who move schools often, including those in foster care, face the punishing cost of a new uniform every time. Parents without a washing machine are set up to fail by rules demanding a spotless uniform daily. Our strictest uniform years were also our worst for discipline, so the blazers clearly achieved nothing.
  - subreddit: teenagers
    body: |-
      [deleted]
  - subreddit: AskUK
    body: |-
      Does anyone know when the summer dress code starts? Uniforms help parents say no to unsuitable outfits without having to play the villain. A good uniform holds its resale value, so you recover much of the cost when it is outgrown.
  - subreddit: changemyview
    body: |-
      &gt; At least it stops kids being picked on.

      Most bullying now happens on phones after hours, where a uniform is no protection whatsoever. Uniforms send the harmful message that the cure for bullying is to hide whatever makes you different.
  - subreddit: Teachers
    body: |-
      **Small routines matter.** A friendly uniform check at the door settles the class and sets the tone for discipline all day. Once uniforms arrived, gossip about outfits faded and my students gave much more attention to learning.
  - subreddit: education
    body: |-
      Uniforms let leaders show off a quick change while the real barriers to learning remain untouched. Discipline that rests on uniform inspections teaches blind obedience instead of any sense of right and wrong. Rules banning badges and bright hair turn a uniform into a petty campaign against individuality.
  - subreddit: AskReddit
    body: |-
      Uniforms weaken the cliques that form around expensive clothes, and bullying fades along with them. The equality a uniform creates helps refugee children feel like full members of the class from their first morning.
  - subreddit: Frugal
    body: |-
      Separate uniforms for summer, winter and sport pile on cost for garments that are barely worn. Uniform contracts rob parents of the freedom to shop around for better quality at a fairer price.
  - subreddit: Frugal
    body: |-
      Uniforms remove the hidden cost of keeping up with classmates, which is the most expensive part of dressing a teenager. Parents on night shifts love uniforms because the whole week's clothes can be sorted in one go.
  - subreddit: AskReddit
    body: |-
      Elite schools use fancy uniforms to advertise their privilege, which is the very opposite of equality. A uniform deprives quiet kids of their easiest way to show individuality and find friends with the same interests.
  - subreddit: Teachers
    body: |-
      Our staff meeting on this is after half term. Uniforms give children from chaotic homes a steady routine, and that stability is the foundation of discipline. Pupils develop a deeper individuality when uniforms push them to stand out in music, sport or art.
  - subreddit: Parenting
    body: |-
      Has anybody else received the new supplier's catalogue? Detention for a uniform item a family cannot afford punishes children for the cost of being poor. Strict uniforms make life miserable for parents of autistic children who cannot bear the seams and collars.
