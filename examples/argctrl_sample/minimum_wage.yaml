# Model-written sample text. The views in it are nobody's, and its claims are not checked.
pages:
  - title: "What I see from the food bank counter"
    paragraphs:
      - >-
        We open on Tuesdays and Fridays in the hall behind the post office.
        Nobody who works full time should live in poverty, and a higher minimum wage is the most direct remedy.
        Raising the minimum wage lifts people out of poverty through their own earnings, with their dignity intact.
        Every year that the minimum wage stays frozen, inflation pushes more hard-working people into poverty.
        A stronger wage floor fights child poverty at its source by putting more money in a mother's pay packet.
      - >-
        A higher minimum wage lets families pay the rent and fill the fridge in the same week.
        Families get their evenings back when a decent minimum wage makes a second shift unnecessary.
        With a better minimum wage, families could save a little and survive a broken boiler without a payday loan.
        Children do better at school when a wage increase spares their families from one eviction after another.
      - >-
        Raising the minimum wage strengthens the economy because low earners spend nearly every extra dollar they receive.
        The local economy thrives when a higher wage floor keeps money circulating in town instead of flowing to distant shareholders.
        An economy built on consumer spending needs a minimum wage high enough for workers to be customers too.
        A rising minimum wage pushes firms to train staff and improve equipment, making the whole economy more productive.
  - title: "Letter: the arithmetic of a corner cafe"
    paragraphs:
      - >-
        My sister and I have run a cafe on the square for eleven years.
        Small businesses survive on thin margins, and a steep minimum wage increase would force many of them to close.
        National chains can absorb a higher minimum wage, but the small businesses competing with them simply cannot.
        Owners of small businesses often earn less than their staff, and another wage mandate would finish them off.
        Each rise in the minimum wage also inflates payroll taxes and insurance, burying small businesses under bills.
      - >-
        A higher minimum wage drives up prices, so customers end up paying for the politicians' generosity.
        Restaurants have no way to meet a wage hike except by raising prices until their regulars stay home.
        Pensioners get nothing from a minimum wage increase except steeper prices at the grocery store.
        What good is a bigger minimum wage when rising prices swallow the whole gain within a year?
      - >-
        Raising the minimum wage shuts teenagers out of work, since nobody pays top rates for someone with no experience.
        Teenagers learn punctuality and patience in their first job, and a high wage floor takes that lesson away.
        Summer openings for teenagers are the first thing employers cut when the minimum wage goes up.
        An inflated minimum wage tempts some teenagers to quit school for pay that will never grow much further.
        The council takes up the ordinance on the second Monday in May.
  - title: "I pay above the minimum and I want company"
    paragraphs:
      - >-
        Our hardware shop has nine people on the payroll.
        A higher minimum wage helps small businesses keep experienced staff instead of forever recruiting and training replacements.
        Small businesses gain customers when a wage increase leaves their neighbours with something to spend on Saturday.
        A strong minimum wage protects decent small businesses from being undercut by rivals who squeeze their workers.
        Better-rested, better-motivated employees repay small businesses for a higher wage floor through fewer mistakes and warmer service.
      - >-
        Cities that raised the minimum wage have kept adding jobs, despite all the warnings of disaster.
        The extra spending that follows a minimum wage increase creates jobs in shops, garages and restaurants.
        A higher minimum wage turns miserable positions into jobs that people want to take and keep.
        Employers fill vacant jobs faster when a better minimum wage makes the bus fare and childcare worth paying.
      - >-
        A minimum wage increase adds only pennies to prices while transforming the lives of the people behind the counter.
        Prices have been climbing for years, so the minimum wage must rise just to let workers stand still.
        Slightly higher prices are a fair exchange for a minimum wage on which a cook can actually live.
        Savings from lower staff turnover let firms pay a higher minimum wage with hardly any change in prices.
  - title: "Op-ed: good intentions, missing paychecks"
    paragraphs:
      - >-
        The measure will appear on the back of the November ballot.
        Raising the minimum wage destroys jobs, because employers buy less labour when the law makes it more expensive.
        Every minimum wage hike makes self-service kiosks more attractive and hastens the end of cashier jobs.
        The least skilled workers lose their jobs first when the wage floor rises above what they can produce.
        A high minimum wage does its worst damage invisibly, through all the jobs that are never created.
      - >-
        The minimum wage is a clumsy weapon against poverty, since many poor households have nobody in work at all.
        A worker laid off after a wage hike falls much deeper into poverty than low pay ever pushed her.
        Targeted tax credits relieve poverty far better than a higher minimum wage, and they put nobody out of work.
        Much of a minimum wage increase goes to second earners in comfortable homes and never touches poverty.
      - >-
        Forcing up the minimum wage without any gain in productivity makes the entire economy less competitive.
        A wage floor designed for rich cities would flatten the economy of a rural county like ours.
        When the minimum wage climbs too high, work slips into the cash economy, where employees have no protection.
        A higher minimum wage weakens the economy by draining the profits that would have paid for new investment.
  - title: "Young workers are not working for pocket money"
    paragraphs:
      - >-
        I advise final-year students at a secondary school near the ring road.
        Many teenagers help pay the household bills, and they need a higher minimum wage as badly as anyone.
        A better minimum wage lets teenagers save for college instead of starting adult life buried in debt.
        With a higher wage floor, teenagers can work fewer late shifts and still have time for homework.
        Teenagers who do the same work as adults deserve the same raise in the minimum wage.
      - >-
        Taxpayers currently subsidise poverty pay through benefits, and a higher minimum wage would return that bill to employers.
        Lifting the minimum wage reduces poverty among women, who do so much of the lowest-paid caring and cleaning.
        A higher minimum wage today means larger pension contributions and less poverty in old age.
        Poverty makes people ill, so raising the minimum wage is one of the best health measures available.
      - >-
        Young families can afford to stay in their home town when the minimum wage keeps up with rents.
        A solid wage floor steadies the economy in a downturn by keeping household spending from collapsing.
        Care and cleaning jobs cannot be moved abroad, so we can safely raise the minimum wage for those who do them.
        Tying the minimum wage to prices would give workers lasting protection against every new bout of inflation.
  - title: "The raise that left us worse off"
    paragraphs:
      - >-
        I keep our household accounts in a notebook by the kettle.
        A higher minimum wage makes childcare so expensive that many families can no longer afford to work.
        Families gain nothing from a wage increase when the employer responds by cutting everyone's weekly hours.
        A mandated wage rise can push families over benefit limits and leave them poorer than they were before.
        Families caring for elderly relatives are forced to cancel home help when the minimum wage jumps.
      - >-
        Minimum wage increases raise prices most at the discount shops and takeaways on which poor people rely.
        Pushing up the minimum wage sets off a spiral in which pay and prices chase each other and nobody wins.
        Landlords see a minimum wage hike coming and lift their prices, leaving tenants with none of the benefit.
        In villages with a single shop, a higher wage floor means higher prices that residents have no way to escape.
      - >-
        Small businesses cannot afford robots or consultants, so a minimum wage hike hands their customers to the giants.
        When the minimum wage is high, employers choose seasoned adults and leave teenagers without a way in.
        Firms offset a higher minimum wage by stripping training and perks, making the remaining jobs worse.
        Raising the minimum wage ignores the housing shortage and poor schooling that really keep people in poverty.
  - title: "A floor worth standing on"
    paragraphs:
      - >-
        These remarks were prepared for a public forum at the town library.
        The economy has grown far richer over a generation, and a higher minimum wage would finally share those gains.
        Extreme inequality makes an economy fragile, and lifting the minimum wage is a proven way to narrow it.
        A better wage floor draws discouraged people back into work, giving the economy the labour it needs.
        Workers with a decent minimum wage can afford courses and qualifications that enrich the economy for decades.
      - >-
        Where one employer dominates a town, a higher minimum wage can raise pay and increase jobs at once.
        If the minimum wage were adequate, people could give up their second jobs and free them for others.
        Gradual minimum wage increases give employers time to adjust, so workers gain income without losing jobs.
        A higher minimum wage for everyone lets small businesses give the raises they could never risk giving alone.
      - >-
        Profitable chains can easily fund a higher minimum wage from their dividends without touching their prices.
        A fair minimum wage shows teenagers that honest work pays better than anything on offer at the street corner.
        Raising the minimum wage eases the money worries that break so many families apart.
        Thriving small businesses need a thriving neighbourhood, and a higher minimum wage helps to build one.
        Questions from the audience followed after a short break.
  - title: "View from a border county"
    paragraphs:
      - >-
        The state line runs about four miles east of our main street.
        Raise the minimum wage here, and employers will simply move their jobs to the cheaper side of the line.
        Farms facing a higher minimum wage switch to crops that machines can pick, and seasonal jobs disappear for good.
        A steep wage floor puts jobs out of reach for former prisoners and others who need someone to take a chance.
      - >-
        Politicians cannot know the right wage for every trade, and their increases distort the whole economy.
        A higher minimum wage deepens every recession because it stops the economy from adjusting when demand falls.
        Our tourist economy would lose visitors to cheaper resorts if a minimum wage hike made every room dearer.
        Raising the minimum wage only shuffles money around the economy while discouraging the enterprise that creates it.
      - >-
        Fewer people will dare to start small businesses if the minimum wage makes a first employee unaffordable.
        A minimum wage increase obliges small businesses to raise supervisors' pay as well, multiplying the damage.
        Families who run shops end up working unpaid weekends themselves when a wage hike rules out hiring help.
        Teenagers from the poorest streets suffer most from a high minimum wage, having no connections to get them hired.
  - title: "Letter: twenty years behind a till"
    paragraphs:
      - >-
        Your paper asked to hear from readers who are paid by the hour.
        Most low-paid workers are adults supporting families, and a higher minimum wage would help their children immediately.
        Families eat fresher food and visit the dentist sooner when the minimum wage goes up.
        A higher minimum wage gives people the breathing space to plan a permanent escape from poverty.
      - >-
        Bargain prices that depend on underpaid staff are no bargain, which is why the minimum wage should rise.
        Low earners come out well ahead after a minimum wage increase, because their pay rises much faster than prices.
        Places with a generous minimum wage still enjoy reasonable prices, so scare stories should not block a raise.
      - >-
        Teenagers leaving foster care must support themselves at once, and only a higher minimum wage makes that possible.
        Raising the minimum wage protects teenagers from bosses who exploit their reluctance to ask for more.
        Small businesses lose fewer shifts to broken cars and untreated illness when the wage floor is higher.
        Lifting the minimum wage restores respect to the essential jobs that keep the rest of society running.
  - title: "Where did the Saturday job go?"
    paragraphs:
      - >-
        Our youth centre keeps a noticeboard for local vacancies beside the front door.
        Teenagers kept idle by a high minimum wage miss early experience and earn less for years afterwards.
        A rising wage floor replaces paid starter work with unpaid internships that only wealthy teenagers can accept.
        Few tradespeople will take on teenagers as trainees once the minimum wage exceeds the value of their help.
      - >-
        Charities on fixed grants must cut their poverty programmes whenever the minimum wage pushes up their payroll.
        Skills are the lasting way out of poverty, and a high minimum wage blocks the places where people acquire them.
        Cities with the highest minimum wage still have dreadful poverty, which shows that the policy does not deliver.
      - >-
        Higher prices caused by a wage hike act like a hidden tax on those least able to pay.
        Single-earner families risk losing their entire income when a minimum wage increase leads to layoffs.
        Pools and summer camps become too expensive for ordinary families after every jump in the minimum wage.
        Shops that raise prices to cover a higher minimum wage soon lose their trade to online warehouses.
        The centre's careers evening is on the last Thursday of term.
comments:
  - subreddit: economics
    body: |-
      I wrote my dissertation on regional labour markets. Moderate minimum wage increases reliably raise incomes while the predicted loss of jobs keeps failing to appear. A higher wage floor also improves the economy by moving workers from badly run firms to better ones.
  - subreddit: economics
    body: |-
      &gt; Employers will just take it out of profits.

      Most low-margin firms pass a minimum wage hike straight into prices, and their customers are hardly rich. The rest cope with a higher minimum wage by merging three jobs into two exhausting ones.
  - subreddit: personalfinance
    body: |-
      The last minimum wage increase got me out of poverty faster than any budgeting advice ever did. Families like mine can finally clear their debts when the minimum wage rises by a meaningful amount. Grocery prices go up whether or not we get a raise, so holding down the minimum wage just punishes workers.
  - subreddit: smallbusiness
    body: |-
      Sudden minimum wage hikes wreck small businesses that signed long leases based on the old numbers. I used to hire two teenagers every summer, but the higher minimum wage has made that impossible. Each shop closed by a wage mandate drags down the local economy, from the baker to the window cleaner.
  - subreddit: politics
    body: |-
      [deleted]
  - subreddit: changemyview
    body: |-
      &gt; It is only kids earning that rate anyway.

      Teenagers face real bills for transport and tuition, so their age is no excuse for a low minimum wage. Millions of families depend on those paychecks too, and a higher minimum wage would make them more secure.
  - subreddit: changemyview
    body: |-
      I used to hold the opposite view. Raising the minimum wage lets politicians claim they fought poverty while the poorest quietly lose their shifts. Struggling families need cheaper housing, and a wage hike only makes building and maintaining it more expensive.
  - subreddit: smallbusiness
    body: |-
      The proposed schedule is [posted here](https://example.org/wage-schedule). A higher minimum wage saves small businesses money in the end, because replacing people who quit is so expensive. Our prices barely moved after the wage increase, and the staff are visibly happier.
  - subreddit: jobs
    body: |-
      I have been sending out applications since February. Since the minimum wage went up, entry-level jobs demand years of experience that beginners cannot possibly have. A higher wage floor is no favour to teenagers who would gladly work for less and now earn nothing.
  - subreddit: politics
    body: |-
      A food bank volunteer wrote this. Nobody who works full time should live in poverty, and a higher minimum wage is the most direct remedy. Raising the minimum wage boosts the economy without requiring a single new government programme.
  - subreddit: smallbusiness
    body: |-
      This was in our local paper. National chains can absorb a higher minimum wage, but the small businesses competing with them simply cannot. Big retailers lobby for a higher minimum wage precisely because they know it will crush small businesses.
  - subreddit: jobs
    body: |-
      People stay in their jobs long enough to earn promotion when the minimum wage gives them a reason to. A higher minimum wage encourages teenagers to look for work and gain experience they would otherwise skip. Raising the wage floor cuts poverty without making anyone fill in forms or prove they are desperate.
  - subreddit: personalfinance
    body: |-
      Workers earning just above the minimum wage get no raise from an increase, yet they pay all the higher prices. Rural families lose their only nearby grocery when a wage hike tips it into the red. A higher minimum wage cannot cure poverty for people whose real problem is getting too few hours.
  - subreddit: economics
    body: |-
      [removed]
  - subreddit: AskReddit
    body: |-
      When does the new rate take effect in your area? Market stalls and other small businesses feel the benefit first when a minimum wage rise reaches local pockets. A decent minimum wage means teenagers from poor homes can afford driving lessons and reach better opportunities.
  - subreddit: politics
    body: |-
      &gt; More pay means more spending, so everybody wins.

      A forced wage increase adds nothing to the economy, because every extra dollar is taken from a customer or an owner. Automatic minimum wage rises keep prices climbing and make inflation much harder to bring under control.
  - subreddit: economics
    body: |-
      **Remember who spends the money.** Poor regions gain most from a higher minimum wage, which pumps income into an economy starved of demand. Labour is only one part of prices, so even a large minimum wage increase is easy for shoppers to bear.
  - subreddit: AskReddit
    body: |-
      A high minimum wage sends factory jobs overseas, and they do not come back when the politicians move on. Betting a fragile economy on an untested minimum wage hike is reckless when the harm is so hard to reverse. Small businesses shorten their opening hours after each wage increase and slowly lose the customers they had.
  - subreddit: Parenting
    body: |-
      A higher minimum wage allows families to choose safe, reliable childcare instead of whatever happens to be cheapest. Babies born after a minimum wage rise have a better chance of growing up free from poverty.
  - subreddit: Parenting
    body: |-
      Bored teenagers with no hope of being hired are the predictable result of setting the minimum wage too high. Wage hikes push managers into last-minute scheduling, which throws the routines of working families into chaos.
  - subreddit: smallbusiness
    body: |-
      Raising the minimum wage stops giant employers from using public benefits to gain an unfair edge over small businesses. A higher wage floor nudges up pay in the jobs just above it, spreading the benefit much further.
  - subreddit: changemyview
    body: |-
      A steep minimum wage traps newcomers with little English in poverty by making them too expensive to hire. Investors avoid an economy where the minimum wage can leap upward after any election.
  - subreddit: politics
    body: |-
      The committee hearing is being streamed tomorrow morning. Teenagers are more likely to finish school when a higher minimum wage lets their parents cover the bills alone. Housing prices have run so far ahead of pay that raising the minimum wage is a matter of basic fairness.
  - subreddit: jobs
    body: |-
      Does the proposal cover tipped staff as well? Diners tip less when a minimum wage hike inflates menu prices, so servers can end up worse off. Ordering a higher minimum wage pushes companies to swap steady jobs for gig contracts with no security.
